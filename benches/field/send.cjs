// Sends through firebase-admin at its best: twelve 500-token calls at a time.
// Arguments: the folder that holds the patched package, an access token, and how many to send.
"use strict";

const [folder = "", accessToken = "", count = "0"] = process.argv.slice(2);
const { initializeApp } = require(`${folder}/lib/app`);
const { getMessaging } = require(`${folder}/lib/messaging`);

const CALLS = 12;
const TOKENS_PER_CALL = 500;

const credential = { getAccessToken: async () => ({ access_token: accessToken, expires_in: 3600 }) };
const messaging = getMessaging(initializeApp({ credential, projectId: "demo" }));
let next = 0;

/** @returns {Promise<void>} */
async function sendUntilDone() {
  while (next < Number(count)) {
    const tokens = Array.from({ length: TOKENS_PER_CALL }, () => `ok-${next++}:`.padEnd(163, "x"));
    await messaging.sendEachForMulticast({ tokens, notification: { title: "Hello", body: "World" } });
  }
}

for (let call = 0; call < CALLS; call++) {
  void sendUntilDone();
}
