# Input: data_root, workdir, startup_timeout_sec, daemon_timeout_sec, and an element for each
# service in names, ports, server_scripts and ready_scripts. The functions that callers use discard
# stderr, because bash reports a killed job there, with its whole command line.

# By service index. The config's `env` may have the same names.
unset pids daemon_deadlines is_ready

# fail_service INDEX PROBLEM. The first line is the failure's summary.
fail_service() {
  echo "The service \`${names[$1]}\` $2"
  tail -c 4000 "$data_root/$1/log" 2>/dev/null
  exit 126
}

is_port_open() {
  { : <>"/dev/tcp/127.0.0.1/$1" || : <>"/dev/tcp/::1/$1"; } 2>/dev/null
}

# run_for_service INDEX SCRIPT. Starts SCRIPT in the background.
run_for_service() {
  bash -eo pipefail -c "cd -- \"\$2\"; data=\$1; $2" "${names[$1]}" "$data_root/$1" "$workdir" \
    </dev/null >>"$data_root/$1/log" 2>&1 &
}

has_exited() {
  ! kill -0 "$1" 2>/dev/null
}

# A command that exits with code 0 may have started a daemon, which is monitored by its port.
require_running_services() {
  local index
  for index in "${!pids[@]}"; do
    if has_exited "${pids[index]}"; then
      wait "${pids[index]}" || fail_service "$index" "exited with code $?"
      unset 'pids[index]'
      daemon_deadlines[index]=$((SECONDS + daemon_timeout_sec))
    fi
  done
  for index in "${!daemon_deadlines[@]}"; do
    if ((is_ready[index] || SECONDS >= daemon_deadlines[index])); then
      is_port_open "${ports[index]}" ||
        fail_service "$index" "exited, and nothing listens on port ${ports[index]}"
    fi
  done
} 2>/dev/null

# wait_for_service INDEX PROBLEM CONDITION...
wait_for_service() {
  until "${@:3}"; do
    require_running_services
    if ((SECONDS > deadline)); then fail_service "$1" "$2 within $startup_timeout_sec s"; fi
    sleep 0.05
  done
}

start_services() {
  local index ready_pid
  for index in "${!names[@]}"; do
    rm -rf -- "${data_root:?}/$index" && mkdir -- "$data_root/$index" || exit 126
    # Otherwise the checks would use, and could erase, the data of another server.
    if is_port_open "${ports[index]}"; then
      fail_service "$index" "cannot start, because port ${ports[index]} is already in use"
    fi
    run_for_service "$index" "${server_scripts[index]}"
    pids[index]=$!
  done
  for index in "${!names[@]}"; do
    deadline=$((SECONDS + startup_timeout_sec))
    wait_for_service "$index" "did not open port ${ports[index]}" is_port_open "${ports[index]}"
    if [[ ${ready_scripts[index]} ]]; then
      run_for_service "$index" "${ready_scripts[index]}"
      ready_pid=$!
      wait_for_service "$index" "did not become ready" has_exited "$ready_pid"
      wait "$ready_pid" || fail_service "$index" "could not create its database"
    fi
    is_ready[index]=1
  done
  require_running_services
} 2>/dev/null

# Exits when a service does.
monitor_services() {
  while sleep 0.2; do require_running_services; done
} 2>/dev/null
