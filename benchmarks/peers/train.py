"""train.py JOB PRECISION MODEL [compiled]: a plain loop. Prints each step's tokens and seconds."""

import json
import sys
import time

import models
import torch

job, (precision, name, *compiled) = torch.load(sys.argv[1], weights_only=True), sys.argv[2:]
device = job["device"]
model = getattr(models, name)(job["size"]).to(device).train()
if compiled:
    model.compile(dynamic=True)
adam = torch.optim.Adam(model.parameters(), 1e-4, (0.9, 0.98), 1e-9, fused=True)
steps = []
for batch in job["batches"]:
    start = time.perf_counter()
    src, tgt, labels = (x.to(device) for x in batch)
    with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
        loss = torch.nn.functional.cross_entropy(
            model(src, tgt).flatten(0, 1),
            labels.flatten(),
            ignore_index=models.PAD,
            label_smoothing=0.1,
        )
    adam.zero_grad()
    loss.backward()
    adam.step()
    loss.item()
    steps.append((int((batch[2] != models.PAD).sum()), time.perf_counter() - start))
print(json.dumps(steps))
