"""What `patch` changes in each trainer."""

from fasttts._patch.trainers import espnet, glow_tts, hifigan, matcha, tacotron2, vits, wavernn

TRAINERS = {
    "vits": vits.TRAINER,
    "glow_tts": glow_tts.TRAINER,
    "espnet": espnet.TRAINER,
    "wavernn": wavernn.TRAINER,
    "tacotron2": tacotron2.TRAINER,
    "hifigan": hifigan.TRAINER,
    "matcha": matcha.TRAINER,
}
