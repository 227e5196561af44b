// Tokens are made by jose, which shares no code with the server.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { SignJWT, UnsecuredJWT, exportJWK, exportSPKI, generateKeyPair } from "jose";

import { serve, startRig } from "../support/rig.js";

const SECRET = "a legacy secret of more than 32 characters";
const now = () => Math.floor(Date.now() / 1000);
const PRESETS = [
  { preset: "supabase", alg: "ES256", iss: (url) => `${url}/auth/v1`, claims: { aud: "authenticated", role: "authenticated" }, plan: ["app_metadata.plan", { app_metadata: { plan: "Pro" } }], noUser: { is_anonymous: true } },
  { preset: "supabase", alg: "RS256", iss: (url) => `${url}/auth/v1`, claims: { aud: ["authenticated"] }, plan: ["plan", { plan: "pro" }], noUser: { role: "anon", sub: undefined } },
  { preset: "clerk", alg: "RS256", iss: (url) => url, audience: "https://app.example.com/", claims: { azp: "https://app.example.com" }, plan: ["pla", { pla: "u:pro" }], noUser: { sts: "pending" } },
  { preset: "auth0", alg: "RS256", iss: (url) => `${url}/`, audience: "api", claims: { aud: ["other", "api"] }, plan: ["https://example.com/plan", { "https://example.com/plan": "pro" }], noUser: { sub: "a1@clients" } },
  { preset: "firebase", alg: "RS256", project: "my-app", iss: () => "https://securetoken.google.com/my-app", claims: { aud: "my-app" }, plan: ["plan", { plan: "pro" }], noUser: { firebase: { sign_in_provider: "anonymous" } } },
];
let rig;

before(async () => (rig = await startRig()));
after(() => rig.stop());

async function newKey(alg, kid) {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return { alg, kid, privateKey, publicKey, jwk: { ...(await exportJWK(publicKey)), kid, alg, use: "sig" } };
}

const sign = ({ alg, kid, privateKey }, claims) => new SignJWT(claims).setProtectedHeader({ alg, kid }).sign(privateKey);
const withSecret = (secret, kid) => ({ alg: "HS256", kid, privateKey: Buffer.from(secret) });
const usage = (token) => fetch(`${rig.url}/spendgate/v1/usage`, { headers: { authorization: `Bearer ${token}` } });
const status = async (token) => (await usage(await token)).status;

for (const { preset, alg, project, iss, audience, claims, plan, noUser } of PRESETS) {
  describe(`${preset} with ${alg}`, () => {
    const jwks = { keys: [], fetches: 0, isDown: false };
    let site, key, usual;
    const token = (changes = {}, signer = key) => sign(signer, { ...usual, jti: crypto.randomUUID(), ...changes });
    const save = (path = "keys") =>
      rig.admin("PUT", "issuers/app", { preset, issuer: project ?? `${site.url}/`, audience, plan_claim: plan[0], jwks_url: project || path !== "keys" ? `${site.url}/${path}/.well-known/jwks.json` : undefined });

    before(async () => {
      site = await serve((request, response) => {
        jwks.fetches++;
        response.writeHead(jwks.isDown || !request.url.endsWith("/.well-known/jwks.json") ? 502 : 200).end(JSON.stringify({ keys: jwks.keys }));
      });
      key = await newKey(alg, "first");
      jwks.keys = [{ kty: "unknown" }, key.jwk];
      usual = { iss: iss(site.url), sub: `${preset}-${alg}`, iat: now(), exp: now() + 600, ...claims };
      await save();
    });
    after(() => site.stop());

    test("a token names its user and plan, and many at once cause one fetch", async () => {
      const answers = await Promise.all(Array.from({ length: 8 }, async () => (await usage(await token(plan[1]))).json()));
      assert.deepEqual(new Set(answers.map((answer) => `${answer.user} ${answer.plan.id}`)), new Set([`${usual.sub} pro`]));
      assert.equal(jwks.fetches, 1);
    });

    test("a bad token is refused, and the tester says why", async () => {
      const cases = [
        [token({ exp: now() - 1 }), /expired/],
        [token({ exp: undefined }), /no exp/],
        [token({ nbf: now() + 300 }), /not valid until/],
        [token({ sub: undefined }), /no sub/],
        [token({ aud: "elsewhere", azp: "https://elsewhere.example.com" }), /elsewhere.*should be/],
        [token({ aud: undefined, azp: undefined }), /is missing/],
        [token({ iss: "https://elsewhere.example.com" }), /no issuer here/],
        [token(noUser), /anonymous|no user|not yet complete|machine/],
        [token({}, await newKey(alg, "first")), /signature is wrong/],
        [token({}, await newKey("ES384", "first")), /ES384, which this issuer does not use/],
        [token({}, withSecret(await exportSPKI(key.publicKey), "first")), /HS256/],
        [new UnsecuredJWT(usual).encode(), /unsigned/],
      ];
      for (const [bad, reason] of cases) {
        assert.equal(await status(bad), 401, String(reason));
        await assert.rejects(rig.admin("POST", "test-token", { token: await bad }), reason);
      }
    });

    test("a new key is fetched at once, a withdrawn one stops, and made-up ids cause no more fetches", async () => {
      const old = key;
      key = await newKey(alg, "second");
      jwks.keys = [key.jwk];
      assert.equal(await status(token()), 200);
      assert.equal(await status(token({}, old)), 401);
      for (let guess = 0; guess < 20; guess++) assert.equal(await status(token({}, { ...key, kid: `guess-${guess}` })), 401);
      assert.equal(jwks.fetches, 2);
    });

    test("in an outage, cached keys work and anything else is 503", async () => {
      jwks.isDown = true;
      await rig.admin("PATCH", "issuers/app", { scope: "calls" });
      assert.equal(await status(token()), 200);
      await save("moved");
      assert.equal(await status(token()), 503);
      jwks.isDown = false;
      await sleep(2100);
      assert.equal(await status(token()), 200);
    });
  });
}

describe("Supabase's legacy secret", () => {
  const usual = { iss: "https://abcd.supabase.co/auth/v1", aud: "authenticated", sub: "legacy", exp: now() + 600 };
  const token = (changes) => sign(withSecret(SECRET), { ...usual, ...changes });
  const planOf = async (made) => (await (await usage(await made)).json()).plan.id;
  before(() => rig.admin("PUT", "issuers/app", { preset: "supabase", issuer: "abcd", hs256_secret: SECRET, plan_claim: "plan" }));

  test("accepts a user, and not the anon key or another secret", async () => {
    assert.equal(await status(token()), 200);
    assert.equal(await status(sign(withSecret(SECRET), { iss: "supabase", ref: "abcd", role: "anon", exp: usual.exp })), 401);
    assert.equal(await status(sign(withSecret(`${SECRET}!`), usual)), 401);
    assert.ok(!JSON.stringify([await rig.admin("GET", "issuers"), await rig.admin("GET", "audit")]).includes(SECRET));
  });

  test("an older token does not undo a change of plan", async () => {
    const old = await token({ plan: "free", iat: now() - 300 });
    assert.equal(await planOf(old), "free");
    assert.equal(await planOf(token({ plan: "pro", iat: now() - 200 })), "pro");
    assert.equal(await planOf(old), "pro");
    assert.equal(await planOf(token({ plan: "pro", iat: now() - 50 })), "pro");
    assert.equal(await planOf(token({ plan: "free", iat: now() - 100 })), "pro");
    assert.equal(await planOf(token({ plan: "free", iat: now() - 10 })), "free");
  });

  test("a second issuer's prefix keeps its users apart, and locks nobody out", async () => {
    for (const [user_prefix, expected] of [["user_", 200], ["other:", 401]]) {
      await rig.admin("PUT", "issuers/other", { issuer: "other", audience: "app", hs256_secret: SECRET, user_prefix });
      assert.equal(await status(token({ sub: `${user_prefix}2abc` })), expected);
    }
    await rig.admin("DELETE", "issuers/other");
    assert.equal((await rig.admin("PATCH", "issuers/app", { issuer: "efgh" })).has_secret, false, "another project, another secret");
    await rig.admin("PATCH", "issuers/app", { issuer: "abcd", hs256_secret: SECRET });
  });

  test("a remembered token still expires, and ends with its issuer", async () => {
    const [brief, lasting] = [await token({ exp: now() + 2 }), await token()];
    assert.deepEqual([await status(brief), await status(lasting)], [200, 200]);
    await sleep(2100);
    assert.equal(await status(brief), 401);
    await rig.admin("DELETE", "issuers/app");
    assert.equal(await status(lasting), 401);
  });
});
