curl http://127.0.0.1:8080/v1/chat/completions \
  -H "Authorization: Bearer $SPENDGATE_SERVICE_KEY" \
  -H "Spendgate-User: alice" \
  -d '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}]}'
