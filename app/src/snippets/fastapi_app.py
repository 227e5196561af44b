import os
from typing import Annotated

from auth import current_user_id  # Your own sign-in.
from fastapi import Body, Depends, FastAPI, Header, HTTPException
from openai import APIStatusError, AsyncOpenAI

app = FastAPI()
openai = AsyncOpenAI(
    base_url="http://127.0.0.1:8080/v1",
    api_key=os.environ["SPENDGATE_SERVICE_KEY"],
)


@app.post("/ask")
async def ask(
    prompt: Annotated[str, Body(embed=True)],
    user_id: Annotated[str, Depends(current_user_id)],
    accept_language: Annotated[str, Header()] = "en",
) -> dict[str, str | None]:
    try:
        answer = await openai.chat.completions.create(
            model="MODEL",
            messages=[{"role": "user", "content": prompt}],
            extra_headers={"Spendgate-User": user_id, "Accept-Language": accept_language},
        )
    except APIStatusError as error:
        if "spendgate-code" not in error.response.headers:
            raise
        message = error.response.json()["error"]["message"]
        raise HTTPException(error.status_code, message) from error
    return {"answer": answer.choices[0].message.content}
