# Puts 32 random bytes, in hex, into each folder under $1 that has no value yet.
set -eu
# The services run as different users. The volumes keep them from each other's secrets.
umask 022
for folder in "$1"/*/; do
  if [ ! -s "${folder}value" ]; then
    python -c 'import secrets; print(secrets.token_hex(32))' >"${folder}draft"
    mv "${folder}draft" "${folder}value"
  fi
done
