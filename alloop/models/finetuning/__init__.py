"""Fine-tuning a pretrained encoder of texts or pictures, under a new head."""
