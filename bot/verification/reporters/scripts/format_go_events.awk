# Prints the events of `go test -json` as text. Unless is_verbose, it omits passing tests' output.

function get_field(name) {
  if (!match($0, "\"" name "\":\"([^\"\\\\]|\\\\.)*\"")) return ""
  return substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 5)
}

function unescape(text,    parts, part_count, part_index, result) {
  part_count = split(text, parts, /\\\\/)
  for (part_index = 1; part_index <= part_count; part_index++) {
    text = parts[part_index]
    gsub(/\\n/, "\n", text); gsub(/\\t/, "\t", text); gsub(/\\r/, "\r", text)
    gsub(/\\"/, "\"", text); gsub(/\\u001b/, "\033", text)
    gsub(/\\u003c/, "<", text); gsub(/\\u003e/, ">", text); gsub(/\\u0026/, "\\&", text)
    result = result (part_index > 1 ? "\\" : "") text
  }
  return result
}

function flush_test(key, is_printed,    line_index) {
  for (line_index = 1; line_index <= line_counts[key]; line_index++) {
    if (is_printed) printf "%s", lines[key, line_index]
    delete lines[key, line_index]
  }
  delete line_counts[key]
}

!/^\{/ { print; next }

{
  action = get_field("Action"); test = get_field("Test"); package = get_field("Package")
  output = unescape(get_field("Output")); key = package " " test
  if (is_verbose) printf "%s", output
  else if (test == "") {
    # A test that panics or times out has no final event.
    if (output ~ /^FAIL/)
      for (key in line_counts) if (index(key, package " ") == 1) flush_test(key, 1)
    if (output != "PASS\n") printf "%s", output
  } else if (action ~ /^(pass|skip|fail)$/) flush_test(key, action == "fail")
  else if (output !~ /^=== /) lines[key, ++line_counts[key]] = output
  fflush()
}
