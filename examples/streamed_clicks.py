"""Trains on the events of click_events.py as they arrive, until `gradwell stop clicks`.

gradwell run --checkpoint-dir checkpoints -- python examples/streamed_clicks.py events
"""

import argparse

from click_model import FIELDS, ClickModel, tensors_of

import gradwell as gw
import gradwell.torch as gwt

BATCH_SIZE = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", help="a directory, or with --kafka a topic")
    parser.add_argument("--kafka", metavar="HOST:PORT")
    options = parser.parse_args()

    client = gw.connect()
    model = ClickModel()
    # Adam forgets old gradients, so its steps stay large enough to follow a change.
    optimizer = gwt.Optimizer(client, model, dense=gw.Adam(lr=0.003), sparse=gw.Adam(lr=0.01))
    columns = dict.fromkeys([*FIELDS, "click"], int)
    if options.kafka:
        topic = gw.Kafka(options.kafka, options.where)
        data = client.dataset("clicks", topic, BATCH_SIZE, format="json", columns=columns)
    else:
        data = client.dataset("clicks", options.where, BATCH_SIZE, follow=True, columns=columns)

    for batch in gwt.DataLoader(data, tensors_of):
        loss = model.summed_loss(batch.data)
        client.log(loss=loss / len(batch))  # On rows that the model has not seen.
        optimizer.zero_grad()
        (loss / BATCH_SIZE).backward()  # A row weighs the same in a batch that is short.
        optimizer.step(batch=batch)

    with client.once("save") as mine:
        if mine:
            client.save("clicks.safetensors")


if __name__ == "__main__":
    main()
