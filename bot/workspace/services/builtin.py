"""The built-in service types. They read the same variables as the official Docker images."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

HOST = "127.0.0.1"


@dataclass(frozen=True)
class ServerDefinition:
    """The scripts run in bash, and `$data` is an empty directory.

    `ready_script` runs once the port is open. `client_env` tells commands how to connect.
    """

    server_script: str
    ready_script: str = ""
    client_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ServiceType:
    """`extensions` are packages that must be in the server's prefix, if `tools` lists them."""

    packages: tuple[str, ...]
    clients: tuple[str, ...]
    define_server: Callable[[int, Mapping[str, str]], ServerDefinition]
    extensions: tuple[str, ...] = ()


def _define_postgresql(port: int, env: Mapping[str, str]) -> ServerDefinition:
    user = env.get("POSTGRES_USER") or "postgres"
    password = env.get("POSTGRES_PASSWORD") or "postgres"
    database = env.get("POSTGRES_DB") or user
    connection = shlex.join(["-h", HOST, "-p", str(port), "-U", user])
    # The config's PG* variables are meant for clients, and could redirect these programs.
    unset_variables = 'unset "${!PG@}"'
    ready_lines = [
        unset_variables,
        f"until pg_isready -q {connection} -d postgres; do sleep 0.05; done",
    ]
    if database != "postgres":
        ready_lines.append(f"createdb {connection} -- {shlex.quote(database)}")
    # Every password is accepted, since only the checkout's commands can connect.
    server_script = f"""{unset_variables}
        initdb -D "$data/db" -U {shlex.quote(user)} -A trust -E UTF8 --no-sync >/dev/null
        exec postgres -D "$data/db" -h localhost -p {port} -k '' -F -c timezone=UTC"""
    client_env = {
        "DATABASE_URL": _format_url("postgresql", user, password, port, database),
        "PGHOST": HOST,
        "PGPORT": str(port),
        "PGUSER": user,
        "PGPASSWORD": password,
        "PGDATABASE": database,
    }
    return ServerDefinition(server_script, "\n".join(ready_lines), client_env)


def _define_redis(port: int, env: Mapping[str, str]) -> ServerDefinition:
    return ServerDefinition(
        f"""exec redis-server --bind {HOST} -::1 --port {port} --dir "$data" --save ''""",
        client_env={"REDIS_URL": f"redis://{HOST}:{port}/0"},
    )


def _define_mysql(port: int, env: Mapping[str, str]) -> ServerDefinition:
    root_password = env.get("MYSQL_ROOT_PASSWORD", "")
    database = env.get("MYSQL_DATABASE") or "test"
    user = env.get("MYSQL_USER") or "root"
    password = root_password if user == "root" else env.get("MYSQL_PASSWORD", "")
    statements = [
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES';",
        f"CREATE DATABASE IF NOT EXISTS {_quote_sql(database, '`')};",
    ]
    for name, account_password in {"root": root_password, user: password}.items():
        account = f"{_quote_sql(name)}@'%'"
        statements += [
            f"CREATE USER {account} IDENTIFIED BY {_quote_sql(account_password)};",
            # Test frameworks create databases of their own.
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;",
        ]
    options = '--no-defaults --datadir="$data/db" --innodb-flush-log-at-trx-commit=0'
    server_script = f"""printf '%s\\n' {shlex.join(statements)} >"$data/init.sql"
        mysqld {options} --initialize-insecure --init-file="$data/init.sql"
        exec mysqld {options} --bind-address={HOST} --port={port} --socket=socket \
            --skip-name-resolve --skip-log-bin --loose-mysqlx=OFF"""
    url = _format_url("mysql", user, password, port, database)
    client_env = {
        "DATABASE_URL": url,
        "MYSQL_URL": url,
        "MYSQL_HOST": HOST,
        "MYSQL_PORT": str(port),
        "MYSQL_TCP_PORT": str(port),
        "MYSQL_USER": user,
        "MYSQL_PASSWORD": password,
        "MYSQL_DATABASE": database,
    }
    return ServerDefinition(server_script, client_env=client_env)


def _define_mongodb(port: int, env: Mapping[str, str]) -> ServerDefinition:
    return ServerDefinition(
        f'exec mongod --dbpath "$data" --bind_ip {HOST} --port {port} --nounixsocket --quiet',
        client_env={"MONGODB_URL": f"mongodb://{HOST}:{port}/test"},
    )


def _format_url(scheme: str, user: str, password: str, port: int, database: str) -> str:
    credentials = ":".join(quote(part, safe="") for part in (user, password) if part)
    return f"{scheme}://{credentials}@{HOST}:{port}/{quote(database, safe='')}"


def _quote_sql(text: str, delimiter: str = "'") -> str:
    return delimiter + text.replace(delimiter, 2 * delimiter) + delimiter


SERVICE_TYPES = frozendict(
    postgresql=ServiceType(
        ("postgresql",),
        (
            *("psql", "pg_isready", "pg_dump", "pg_dumpall", "pg_restore"),
            *("createdb", "createuser", "dropdb", "dropuser"),
        ),
        _define_postgresql,
        extensions=("pgvector", "postgis"),
    ),
    redis=ServiceType(("redis-server",), ("redis-cli",), _define_redis),
    mysql=ServiceType(
        ("mysql-server", "mysql-client"), ("mysql", "mysqladmin", "mysqldump"), _define_mysql
    ),
    mongodb=ServiceType(("mongodb",), ("mongo",), _define_mongodb),
)
