"""An ordinary client. With `poison=true` in its node config, it trains on wrong labels."""

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from trust_example.task import CLASSES, examples, new_model

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    inputs, labels = examples(1000, seed=100 + int(context.node_config["partition"]))
    if context.node_config.get("poison"):
        labels = CLASSES - 1 - labels
    model = new_model()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    for batch, truth in zip(inputs.split(32), labels.split(32), strict=True):
        model.zero_grad()
        torch.nn.functional.cross_entropy(model(batch), truth).backward()
        for parameter in model.parameters():
            parameter.data -= 0.02 * parameter.grad
    metrics = MetricRecord({"num-examples": len(labels)})
    reply = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(reply, reply_to=message)
