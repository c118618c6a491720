"""A MariaDB server of the tests' own, on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager

import pymysql
from pymysql.constants import CLIENT

from support.postgres import free_port

# Its clock is far from UTC and from the tests' other zones. Of named zones it knows only this one.
KNOWN_ZONE = "Europe/Helsinki"
_SETTINGS = ["--no-defaults", "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"]


def find_program():
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


class Server:
    def __init__(self, port):
        self.port = port

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES'",
        )

    def execute(self, sql, database=None):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def new_database(self):
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return name


@contextmanager
def running_server(program):
    with tempfile.TemporaryDirectory(prefix="loadsmith-maria-") as folder:
        settings = [*_SETTINGS, f"--datadir={folder}/data", *(["--user=root"] if os.geteuid() == 0 else [])]
        install = ["mariadb-install-db", *settings, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        server = Server(free_port())
        listening = ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
        command = [program, *settings, *listening, "--default-time-zone=-07:00", f"--log-error={folder}/log"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            _wait_for(server, process)
            load_zone = ["mariadb-tzinfo-to-sql", f"/usr/share/zoneinfo/{KNOWN_ZONE}", KNOWN_ZONE]
            client = ["mariadb", "--no-defaults", "--user=root", f"--socket={folder}/socket", "mysql"]
            subprocess.run(client, input=subprocess.check_output(load_zone), check=True)
            yield server
        finally:
            process.kill()
            process.wait()


def _wait_for(server, process):
    deadline = time.monotonic() + 60
    while True:
        try:
            server.execute("SELECT 1")
            return
        except pymysql.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
