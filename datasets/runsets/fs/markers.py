"""The files whose presence shows that a folder is complete. They are written last."""

MANIFEST = "manifest.json"
RECEIPT = "run.json"
DATASET_INFO = "dataset_info.json"

# In a folder of jobs: their pipeline holds no lock, and may not even have started.
UNLOCKED = "unlocked"
