"""The LightningModule, its loss and schedule, and the callbacks that fill a run folder."""
