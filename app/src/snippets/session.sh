curl http://127.0.0.1:8080/spendgate/v1/sessions \
  -H "Authorization: Bearer $SPENDGATE_SERVICE_KEY" \
  -H "Spendgate-User: alice" \
  -d '{"scope": "usage", "ttl_seconds": 3600}'
