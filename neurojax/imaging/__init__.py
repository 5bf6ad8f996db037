"""Operations on volumes: preprocessing, tissue maps and augmentation."""

PIPELINE_VERSION = 3  # raise it with any change to a result: caches and saved models check it
