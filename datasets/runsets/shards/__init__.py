"""Files of records, TFRecord or ArrayRecord, and their indexes."""
