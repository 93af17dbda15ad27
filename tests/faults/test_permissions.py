"""The buffer is never more open than the database, and a file that cannot be used is bypassed."""

import os
import sqlite3
import stat

import pytest

from buffer_files import commit_until_sealed, create_sealed, data_file, lock_file, remove_buffer
from children import NOBODY, in_child, unprivileged
from workload import commit, opened, verify, verify_file


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def hand_over(*files):
    """Gives files to the user that unprivileged() runs as."""
    for file in files if os.geteuid() == 0 else ():
        os.chown(file, NOBODY, NOBODY)


@pytest.mark.parametrize("umask", [0, 0o077])
@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o644, 0o660], ids=oct)
def test_the_buffer_takes_the_databases_mode(path, wanted, umask):
    def run():
        os.umask(umask)
        create_sealed(path)

    path.touch()
    path.chmod(wanted)
    in_child(run)
    assert (mode(data_file(path)), mode(lock_file(path))) == (wanted, wanted)


def test_the_buffer_follows_a_database_made_private_later(path):
    path.touch()
    path.chmod(0o644)
    create_sealed(path)
    path.chmod(0o600)
    with opened(path) as db:
        commit_until_sealed(db, path)
        verify(db)
    assert mode(data_file(path)) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root makes files for another user")
def test_root_leaves_a_buffer_that_the_owner_can_use(path, folder):
    def as_owner():
        with opened(path) as db:
            commit_until_sealed(db, path)
            verify(db)

    path.touch(0o600)
    hand_over(folder, path)
    create_sealed(path)
    for file in (data_file(path), lock_file(path)):
        assert (file.stat().st_uid, file.stat().st_gid) == (NOBODY, NOBODY)
    unprivileged(as_owner)


@pytest.mark.parametrize("target_exists", [True, False])
@pytest.mark.parametrize("file", [data_file, lock_file])
def test_a_symbolic_link_is_not_followed(path, folder, file, target_exists):
    rows = create_sealed(path)
    target = folder / "precious"
    if target_exists:
        target.write_bytes(b"precious")
    file(path).unlink()
    file(path).symlink_to(target)
    with opened(path) as db:
        commit(db, rows)
        verify(db)
    assert target.read_bytes() == b"precious" if target_exists else not target.exists()


def test_rows_do_not_go_into_a_buffer_that_others_can_write(path):
    path.touch(0o600)
    rows = create_sealed(path)
    data_file(path).chmod(0o666)
    # Whoever opened it while it was exposed keeps that access, whatever its mode becomes.
    with open(data_file(path), "rb") as exposed:
        before = exposed.read()
        with opened(path) as db:
            commit(db, rows)
            verify(db)
        exposed.seek(0)
        assert exposed.read() == before


@pytest.mark.parametrize("buffer_mode", [0o444, 0o000, None], ids=["read", "none", "missing"])
def test_an_unwritable_buffer_is_bypassed(path, folder, buffer_mode):
    def run():
        with opened(path) as db:
            # The folder has no room for a journal either.
            db.execute("PRAGMA journal_mode = memory")
            commit(db, rows // 2, times=4)
            return verify(db)

    rows = create_sealed(path, journal="delete")
    hand_over(path)
    for file in (data_file(path), lock_file(path)):
        file.unlink() if buffer_mode is None else file.chmod(buffer_mode)
    folder.chmod(0o555)
    assert unprivileged(run) == 3 * rows
    folder.chmod(0o755)
    assert verify_file(path) == 3 * rows


def read_only(name, **options):
    with opened(name, **options) as db:
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("INSERT INTO events VALUES ('k1', 1000000, 1, 'refused')")
        return verify(db)


@pytest.mark.parametrize("with_buffer", [True, False])
def test_a_read_only_file_in_a_read_only_folder(path, folder, with_buffer):
    rows = create_sealed(path, journal="delete")
    if not with_buffer:
        remove_buffer(path)
    before = contents(folder)
    for file in folder.iterdir():
        file.chmod(0o444)
    folder.chmod(0o555)
    assert unprivileged(read_only, path) == rows
    assert contents(folder) == before


@pytest.mark.parametrize("buffer", ["whole", "missing", "truncated"])
@pytest.mark.parametrize("query", ["mode=ro", "immutable=1"])
def test_a_read_only_connection_writes_no_file(path, folder, query, buffer):
    rows = create_sealed(path, journal="delete")
    if buffer == "missing":
        remove_buffer(path)
    if buffer == "truncated":
        os.truncate(data_file(path), 5000)
    before = contents(folder)
    assert read_only(f"file:{path}?{query}", uri=True) == rows
    assert contents(folder) == before


def descriptors_of(*files):
    wanted = {(file.stat().st_dev, file.stat().st_ino) for file in files}
    found = []
    for descriptor in range(1024):
        try:
            status = os.fstat(descriptor)
        except OSError:
            continue
        if (status.st_dev, status.st_ino) in wanted:
            found.append(descriptor)
    return found


def test_descriptors_reach_no_other_program_and_close_with_the_connection(path):
    create_sealed(path)
    with opened(path) as db:
        commit_until_sealed(db, path)
        held = descriptors_of(data_file(path), lock_file(path))
        assert held and not any(map(os.get_inheritable, held))
    assert descriptors_of(data_file(path), lock_file(path)) == []
