# A server with a common fault: it logs to stdout.
echo "Server starting..."
exec dsh-ref
