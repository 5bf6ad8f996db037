"""Operations on volumes: preprocessing, tissue maps and augmentation."""
