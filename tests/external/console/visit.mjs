// What every scenario shares: a watched page, a way to sign in, and a line to the Python test.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";

export const DESK = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 700 };

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

// The test's value of this name, or what its function of this name returns.
export async function ask(name, ...args) {
  console.log(JSON.stringify([name, ...args]));
  return JSON.parse((await answers.next()).value);
}

// Whatever a page under `base` did that none should: a violation of its policy, a script's error,
// a dialog, or a request to another origin.
export const faults = [];

export async function newPage(browser, base, options = {}) {
  const page = await (await browser.newContext({ viewport: DESK, ...options })).newPage();
  const note = (fault) => page.url().startsWith(base) && faults.push(`${page.url()}: ${fault}`);
  page.setDefaultTimeout(20000);
  page.on("console", (said) => /Content.Security.Policy/i.test(said.text()) && note(said.text()));
  page.on("pageerror", note);
  page.on("dialog", (dialog) => (note("a dialog"), dialog.dismiss()));
  page.on("request", (request) => {
    const isOwn = request.isNavigationRequest() || request.url().startsWith(base);
    if (!isOwn) note(request.url());
  });
  return page;
}

// At oidc-provider, where a person is in a group for each word of their name.
export async function signIn(page, url, name) {
  await page.goto(url);
  await page.fill("[name=login]", name);
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("Portcullis").first().waitFor();
}

export async function follow(page, locator) {
  await Promise.all([page.waitForEvent("load"), locator.click()]);
}

export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });

// Presses Tab until the focus is there, and checks that the focus shows.
export async function tabTo(page, locator) {
  for (let presses = 0; presses < 100; presses++) {
    await page.keyboard.press("Tab");
    if (await locator.evaluate((element) => element === document.activeElement)) {
      return assert.equal(await locator.evaluate((e) => getComputedStyle(e).outlineStyle), "solid");
    }
  }
  assert.fail(`Tab never reaches ${locator}`);
}

export async function assertFits(page) {
  const isCut = () =>
    [...document.querySelectorAll("html, pre")].some((e) => e.scrollWidth > e.clientWidth);
  assert.ok(!(await page.evaluate(isCut)), `${page.url()} is wider than the screen`);
}
