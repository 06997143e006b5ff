// node person.mjs URL: in a new Chromium, signs in at oidc-provider as ana and allows the client.
import { withChromium } from "../chromium.mjs";

await withChromium(async (browser) => {
  const page = await browser.newPage();
  await page.goto(process.argv[2]);
  await page.fill("[name=login]", "ana");
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  const allow = page.getByRole("button", { name: "Allow" });
  await allow.waitFor();
  if ((await page.evaluate(() => document.styleSheets.length)) !== 1) {
    throw new Error("The page's own Content-Security-Policy blocks its style.");
  }
  const answered = page.waitForResponse((response) => response.url().includes("code="));
  await allow.click();
  await answered;
});
