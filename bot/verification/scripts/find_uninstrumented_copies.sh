# Prints the index of each path in $files that no longer contains instrumentation.
for index in "${!files[@]}"; do
  grep -qsF .proofbot- "${files[index]}" || echo "$index"
done
