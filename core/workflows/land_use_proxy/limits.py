"""Upper limits shared by the settings of `land_use_proxy` and by its stored model."""

MAX_STRETCH = 100
MAX_TRAINING_AREAS = 1000
