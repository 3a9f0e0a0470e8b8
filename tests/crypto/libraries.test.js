// Digests, tokens and password hashes, against libraries that share no code with the server's.

import assert from "node:assert/strict";
import { createHash, createHmac, generateKeyPairSync } from "node:crypto";
import { argon2d, argon2i, argon2id, argon2Verify, bcrypt } from "hash-wasm";
import { jwtVerify } from "jose";
import { onBothReactors, startServer } from "../support/server.js";

async function start(t, io) {
  const server = await startServer(t, io, "tests/crypto/app", { env: { no_proxy: "*", NO_PROXY: "*" } });
  const call = async (path, args, headers) => {
    const response = await fetch(server.url(path), { method: "POST", body: JSON.stringify(args), headers });
    assert.equal(response.status, 200, server.log);
    return response.json();
  };
  return { server, call };
}

onBothReactors("digests and encodings are those of Node", async (t, io) => {
  const { call } = await start(t, io);
  for (const name of ["sha1", "sha256", "sha384", "sha512"]) {
    for (const length of [0, 1, 64, 1000]) {
      const data = Buffer.from(Array.from({ length }, (_, index) => index * 7));
      const key = data.toReversed();
      assert.deepEqual(await call(`/digests/${name}`, [Buffer.from(key).toString("hex"), data.toString("base64")]), [
        createHash(name).update(data).digest("hex"),
        createHmac(name, key).update(data).digest("base64url"),
      ]);
    }
  }
});

onBothReactors("jose and app.jwt accept the tokens", async (t, io) => {
  const { server, call } = await start(t, io);
  const claims = { sub: "ann", roles: ["é"] };
  const secret = "s".repeat(64);
  for (const algorithm of ["HS256", "HS384", "HS512"]) {
    const [token] = await call("/sign_jwt", [claims, { secret, algorithm, lifetime: 60 }]);
    const { payload } = await jwtVerify(token, Buffer.from(secret), { algorithms: [algorithm], maxTokenAge: 60 });
    assert.deepEqual(payload, { ...claims, iat: payload.iat, exp: payload.iat + 60 });
  }

  const kinds = [
    [generateKeyPairSync("rsa", { modulusLength: 2048 }), "pkcs1", "RS256 RS384 RS512 PS256 PS384 PS512"],
    [generateKeyPairSync("ec", { namedCurve: "P-256" }), "sec1", "ES256"],
    [generateKeyPairSync("ec", { namedCurve: "P-384" }), "sec1", "ES384"],
    [generateKeyPairSync("ed25519"), "pkcs8", "EdDSA"],
  ];
  await call("/keys", kinds.map(([pair, , kid]) => ({ ...pair.publicKey.export({ format: "jwk" }), kid })));
  for (const [{ privateKey, publicKey }, form, key_id] of kinds) {
    const pem = (type) => privateKey.export({ type, format: "pem" });
    const algorithms = key_id.split(" ");
    const cases = [
      ...algorithms.map((algorithm) => ({ key: pem("pkcs8"), algorithm })),
      { key: pem(form).replaceAll("\n", "\r\n") },
      { key: pem("pkcs8").replaceAll("\n", "\\n") },
    ];
    for (const options of cases) {
      const [token] = await call("/sign_jwt", [claims, { ...options, key_id }]);
      const { payload, protectedHeader } = await jwtVerify(token, publicKey);
      assert.deepEqual(payload, claims);
      assert.deepEqual(protectedHeader, { alg: options.algorithm ?? algorithms[0], kid: key_id, typ: "JWT" });
      assert.deepEqual(await call("/whose", [server.url("/keys")], { authorization: `Bearer ${token}` }), ["ann"]);
    }
    const algorithm = key_id === "ES256" ? "ES384" : "ES256";
    assert.match((await call("/sign_jwt", [claims, { key: pem("pkcs8"), algorithm }]))[0], /is no key for ES/);
  }
});

onBothReactors("password hashes pass between the server and hash-wasm", async (t, io) => {
  const { call } = await start(t, io);
  const password = "pässword";
  const [hash] = await call("/password/hash", [password]);
  assert.deepEqual([await argon2Verify({ password, hash }), await argon2Verify({ password: "a", hash })], [true, false]);

  const common = { password, salt: "sixteen bytes ok", outputType: "encoded" };
  const costs = { ...common, memorySize: 4096, iterations: 3, parallelism: 4, hashLength: 16 };
  const large = { ...costs, memorySize: 102400, iterations: 1, hashLength: 64 };
  const made = [argon2id(costs), argon2i(costs), argon2d(costs), argon2id(large), bcrypt({ ...common, costFactor: 6 })];
  for (const theirs of await Promise.all(made)) {
    assert.deepEqual(await call("/password/verify", [password, theirs]), [true], theirs);
    assert.deepEqual(await call("/password/verify", ["password", theirs]), [false], theirs);
  }
});
