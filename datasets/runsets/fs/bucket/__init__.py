"""Google Cloud Storage, S3 and Azure Blob Storage."""
