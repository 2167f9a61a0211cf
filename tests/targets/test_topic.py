import json
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition

from tests.support.targets import FilePlace, TopicPlace, assert_projects, fence, model, read_files, vectors


def messages(rows):
    return [json.dumps({"x": row.tolist()}).encode() for row in rows]


def test_rows_of_all_partitions_are_named_by_partition_and_offset(tmp_path, kafka):
    topic, rows = kafka.topic(partitions=3), vectors(30)
    kafka.send(topic, [*messages(rows), b"{not json", None], partitions=[i % 3 for i in range(32)])
    source = {"kafka": {"bootstrap_servers": [kafka.address], "topic": topic}}
    place = FilePlace(tmp_path, {"kind": "topic", "output": "projected"}, source=source)
    generation = place.target().sync(model(), None, fence())
    assert_projects(place.read(generation.location), model(), {f"{i % 3}:{i // 3}": row for i, row in enumerate(rows)})
    assert read_files(generation.rejected_location) == [
        {"id": "0:10", "partition": 0, "offset": 10, "reason": "malformed"}
    ]


def test_a_generation_keeps_rows_that_have_expired_and_a_new_version_cannot(tmp_path, kafka):
    place = TopicPlace(tmp_path, kafka)
    place.add(vectors(20))
    first = place.target().sync(model(), None, fence(1))
    place.add(vectors(10, seed=1))
    with closing(KafkaAdminClient(bootstrap_servers=kafka.address)) as admin:
        admin.delete_records({TopicPartition(place.topic, 0): 15})
    second = place.target().sync(model(), first, fence(2))
    place.target().sweep([second], fence(3))
    assert second.location[:1] == first.location
    assert_projects(place.read(second.location), model(), place.raw)
    assert place.target().sync(model("v2"), None, fence(4)).rows == 15


def test_a_source_that_starts_again_is_projected_afresh(tmp_path):
    place = FilePlace(tmp_path, {"kind": "topic", "output": "projected"}, source={"file": "rows.jsonl"})
    generation = None
    for job, rows in enumerate([vectors(20), vectors(5, seed=1), vectors(30, seed=2)], 1):
        (tmp_path / "rows.jsonl").write_bytes(b"\n".join([*messages(rows), b""]))
        generation = place.target().sync(model(), generation, fence(job))
        found = [(i, projection) for i, (_, projection) in enumerate(place.read(generation.location))]
        assert_projects(found, model(), dict(enumerate(rows)))


def test_each_row_of_a_request_has_its_own_id(tmp_path):
    place, rows = FilePlace(tmp_path, {"kind": "topic", "output": "out"}, source={"file": "rows.jsonl"}), vectors(4)
    log = [{"instances": [*rows[:3].tolist(), [1]]}, {"predictions": [1]}, {"instances": rows[3:].tolist()}]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(message) + "\n" for message in log))
    generation = place.target().sync(model(), None, fence())
    ids = ["0:0:0", "0:0:1", "0:0:2", "0:2"]
    assert_projects(place.read(generation.location), model(), dict(zip(ids, rows, strict=True)))
    assert place.rejections(generation) == {"0:0:3": "wrong_length"}
