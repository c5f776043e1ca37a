"""The run behind `proofbot init` and `/proofbot setup`, which proposes and proves a config."""
