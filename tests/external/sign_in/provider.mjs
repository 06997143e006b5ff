// node provider.mjs GATEWAY_URL SECRET: prints the URL of an oidc-provider where anyone is staff,
// and in a group for each word of their name.
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [gateway, secret] = process.argv.slice(2);
const server = createServer();
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const client = {
  client_id: "mcp-gateway",
  client_secret: secret,
  redirect_uris: [`${gateway}/oauth/callback`],
  grant_types: ["authorization_code", "refresh_token"],
};
const provider = new Provider(url, {
  clients: [client],
  claims: { openid: ["sub"], profile: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, groups: ["staff", ...sub.split(" ")] }),
  }),
  rotateRefreshToken: true,
});
server.on("request", provider.callback());
console.log(url);
