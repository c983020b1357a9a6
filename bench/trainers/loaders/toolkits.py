"""The loaders of the trainers that are installed as packages."""

from typing import Any

from steps.job import Job, load

from .corpus import NotRunError, copy_speech, write_list


def espnet(job: Job) -> Any:
    raise NotRunError("its loaders come from a recipe's statistics and Kaldi-style folders")


def piper(job: Job) -> Any:
    """It caches phonemes before it trains, so letters in their place change no wait."""
    names = write_list([[clip.path.name, clip.text] for clip in copy_speech(job, 22050)])
    options = {"audio_dir": "speaker", "batch_size": job.batch, "trim_silence": False}
    options |= {"validation_split": 0, "num_test_examples": 0, "phoneme_type": "text"}
    kind = load("piper.train.vits.dataset").VitsDataModule
    data = kind(names, "cache", "en-us", "voice.json", "voice", **options)
    data.prepare_data()
    data.setup("fit")
    return data.train_dataloader()


def _coqui(job: Job, kind: Any, config: Any) -> Any:
    """It has no workers unless a recipe asks for them, and this asks for four."""
    config.update({"batch_size": job.batch, "num_loader_workers": 4})
    config.update({"use_phonemes": False, "text_cleaner": "basic_cleaners"})
    samples = [
        {"text": clip.text, "audio_file": str(clip.path), "audio_unique_name": clip.path.stem}
        | {"speaker_name": "speaker", "language": "en", "root_path": str(clip.path.parent)}
        for clip in copy_speech(job, 22050)
    ]
    model = kind(config)
    return model.get_data_loader(config=model.config, is_eval=False, samples=samples)


def coqui_vits(job: Job) -> Any:
    config = load("TTS.tts.configs.vits_config").VitsConfig()
    return _coqui(job, load("TTS.tts.models.vits").Vits, config)


def coqui_glow_tts(job: Job) -> Any:
    config = load("TTS.tts.configs.glow_tts_config").GlowTTSConfig()
    return _coqui(job, load("TTS.tts.models.glow_tts").GlowTTS, config)
