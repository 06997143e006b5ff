// Debian's Chromium, for every test that needs a browser.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export async function withChromium(work) {
  const browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    // Nothing resolves but loopback. A provider's pages would otherwise fetch a font.
    args: [
      "--disable-background-networking",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ],
  });
  try {
    await work(browser);
  } finally {
    await browser.close();
  }
}
