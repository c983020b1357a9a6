"""Changes to code that trainers have taken from each other."""

from fasttts._patch import edits
from fasttts._patch.change import Change

LOADER = "it is made in the training script: use fasttts.Loader there"
WRAPPER = "it is made in the training script: use fasttts.Reducer there"
SCORES = "the model returns its dense path: use fasttts.gaussian_align and expand there"


def search(module: str, layout: str, versions: str) -> Change:
    swap = {
        "maximum_path": [edits.replaced(f"compat.{layout}.maximum_path")],
        "": [edits.imports("core")],
    }
    return Change(module, swap, "searches on the device, with no Cython build", versions)


def attention(module: str, kind: str, versions: str) -> Change:
    swap = {
        "MultiHeadAttention.attention": [edits.preferred(f"attention.{kind}")],
        "MultiHeadAttention": [],
        "Encoder.forward": [
            edits.assignments("attn_mask", "attn_mask = _fasttts.attention.padding(x_mask)")
        ],
    }
    return Change(module, swap, "is fused in the encoder, and keeps no weights", versions)


def spectrogram(module: str, name: str, ours: str, versions: str, *relies_on: str) -> Change:
    swap = {name: [edits.preferred(ours)], **{other: [] for other in relies_on}}
    return Change(module, swap, "is one fused operation", versions)


def splines(module: str, versions: str) -> Change:
    swap = {
        "unconstrained_rational_quadratic_spline": [edits.preferred("splines.with_linear_tails")],
        "rational_quadratic_spline": [],
    }
    return Change(module, swap, "needs no boolean indexing", versions)


def gradient_norm(versions: str) -> Change:
    swap = {"clip_grad_value_": [edits.preferred("clip_grad_value_")]}
    return Change("commons", swap, "returns the norm as a tensor, with no read", versions)


def no_upload(module: str, name: str, versions: str) -> Change:
    return Change(
        module, {name: [edits.made_on_device]}, "makes its tensors on the device", versions
    )


def logged_losses(module: str, versions: str) -> Change:
    swap = {"discriminator_loss": [edits.kept_on_device]}
    return Change(module, swap, "leaves the losses to log on the device", versions)


def plot(module: str, name: str, versions: str) -> Change:
    swap = {name: [edits.calls("np.fromstring", "_fasttts.shims.pixels(fig)")]}
    return Change(module, swap, "runs with today's Matplotlib and NumPy", versions)


def tacotron_stft(module: str, versions: str, stft_versions: str) -> list[Change]:
    bank = edits.keywords("librosa_mel_fn", "sr", "n_fft", "n_mels", "fmin", "fmax")
    swap = {
        "TacotronSTFT.mel_spectrogram": [edits.preferred("spectrograms.tacotron")],
        "TacotronSTFT": [bank],
    }
    window = {"STFT.__init__": [edits.keywords("pad_center", "data", "size")]}
    return [
        Change(module, swap, "is one fused operation", versions),
        Change("stft", window, "runs with today's librosa", stft_versions),
    ]


HIFIGAN_COMPRESSION = "spectral_normalize_torch", "dynamic_range_compression_torch"
