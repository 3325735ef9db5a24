"""Writes the fixtures beside this file. It runs on the released code: see README.md."""

import base64
import json
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from tests.support.cluster import KEY, Cluster, environment_for
from tests.support.process import Api, Node
from tests.support.provider import Provider, Say, Use
from tests.support.servers import Postgres, Redis

OUTPUT_DIRECTORY = Path(__file__).parent
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")
FILES = {"list.txt": "Две палатки".encode(), "dot.png": PNG}


def populate_site(api, provider):
    """Store a finished conversation with two branches, and one that waits for approval. Return the manifest."""
    script = provider.script(
        Say(calls=[Use("weather", {"city": "Omsk"})]),
        Say("Snow in Omsk."),
        Say("Take a sledge."),
        Say("Возьмите лыжи."),
        Say(calls=[Use("order", {"city": "Tomsk"})]),
    )
    api.post("secrets/", name="shop", origin=provider.url, value="shop-secret")
    order = api.add_tool(script, "order", needs_approval=True)
    config = {"method": "POST", "url": f"{script.api_url}/order", "auth": {"type": "bearer"}, "secret": "shop"}
    api.http.patch(f"tools/{order}/", json={"config": config}).raise_for_status()
    assistant = api.add_assistant(script.base_url, [api.add_tool(script, method="GET"), order], "messages")
    finished, suspended = api.start_chat(assistant), api.start_chat(assistant)
    attachments = [api.http.post("attachments/", files={"file": file}).json()["id"] for file in FILES.items()]
    api.settled(api.post(f"conversations/{finished}/messages/", text="Forecast?", attachments=attachments)["run"])
    api.settled(api.send(finished, "What should I take?"))
    api.settled(api.post(f"messages/{api.messages(finished)[-1]['id']}/regenerate/")["run"])
    assert api.settled(api.send(suspended, "Закажи палатку"))["status"] == "awaiting_approval"
    return {
        "token": api.token,
        "origin": provider.url,
        "finished": finished,
        "suspended": suspended,
        "messages": {conversation: api.messages(conversation) for conversation in (finished, suspended)},
        "files": {pk: base64.b64encode(data).decode() for pk, data in zip(attachments, FILES.values(), strict=True)},
    }


def write_archive(name, root, paths):
    with ZipFile(OUTPUT_DIRECTORY / name, "w", ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, path.relative_to(root))


def write_manifest(name, manifest):
    (OUTPUT_DIRECTORY / name).write_text(json.dumps(manifest, ensure_ascii=False) + "\n")


def write_embedded_fixtures(directory):
    with Provider() as provider, Node(directory) as node:
        api = Api(node)
        manifest = populate_site(api, provider)
        exports = {"conversation": f"conversations/{manifest['finished']}/export/json/", "configuration": "export/"}
        for name, path in exports.items():
            (OUTPUT_DIRECTORY / f"{name}.json").write_bytes(api.http.get(path).raise_for_status().content)
        shutil.move(directory / node.manage("backup").stdout.strip(), OUTPUT_DIRECTORY / "backup.zip")
        node.process.terminate()
        node.process.wait()
    paths = [*directory.glob("toolchat.sqlite3*"), directory / "secret.key", *directory.glob("uploads/*")]
    write_archive("embedded.zip", directory, paths)
    write_manifest("embedded.json", manifest)


def write_cluster_fixtures(directory):
    with Provider() as provider, Postgres() as postgres, Redis() as redis:
        url = postgres.new_database()
        with Cluster(directory, environment_for(url, redis.url, directory), webs=1, workers=1) as cluster:
            manifest = populate_site(cluster.apis[0], provider)
        dump = subprocess.check_output([postgres.programs / "pg_dump", "--no-owner", url])
    (directory / "database.sql").write_bytes(dump)
    write_archive("cluster.zip", directory, [directory / "database.sql", *directory.glob("uploads/*")])
    write_manifest("cluster.json", manifest | {"key": KEY})


if __name__ == "__main__":
    for write_fixtures in (write_embedded_fixtures, write_cluster_fixtures):
        with TemporaryDirectory() as temporary_directory:
            write_fixtures(Path(temporary_directory))
