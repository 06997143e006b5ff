// node scenarios.mjs NAME CONSOLE_URL: one visit to the console. test_console.py runs each.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { withChromium } from "../chromium.mjs";
import * as visit from "./visit.mjs";

const { ask, assertFits, button, faults, follow, link, signIn, tabTo, DESK, PHONE } = visit;
const [name, base] = process.argv.slice(2);
const cardOf = (page, id) => page.locator(`#ticket-${id}`);
const status = async (page, path) => (await page.goto(base + path)).status();

const scenarios = {
  async roles(newPage) {
    for (const person of await ask("people")) {
      const page = await newPage();
      await signIn(page, base, person);
      const sections = await page.getByLabel("Sections").getByRole("link").allTextContents();
      const opened = [];
      for (const path of await ask("paths")) if ((await status(page, path)) === 200) opened.push(path);
      await follow(page, button(page, "Sign out"));
      await page.getByRole("heading", { name: "You are signed out" }).waitFor();
      assert.equal(await status(page, "/queue"), 403);
      await ask("saw", person, sections, opened);
    }
  },

  async nobody(newPage) {
    const page = await newPage({ extraHTTPHeaders: { Authorization: `Bearer ${await ask("token")}` } });
    for (const path of await ask("paths")) {
      await page.goto(base + path);
      await page.locator("[name=login]").waitFor();
      assert.ok(!page.url().startsWith(base));
    }
  },

  async liveQueue(newPage) {
    const page = await newPage();
    await signIn(page, `${base}/approvals`, "sre");
    await page.getByText("No call is waiting").waitFor();
    const first = cardOf(page, await ask("hold", "first"));
    await page.locator("article:not([inert])").waitFor();
    await tabTo(page, first.getByLabel("Comment"));
    await page.keyboard.type("Not today.");
    const place = await button(first, "Deny").boundingBox();

    const second = cardOf(page, await ask("hold", "second"));
    const third = cardOf(page, await ask("hold", "third"));
    await page.getByText("3 waiting").waitFor();
    assert.deepEqual(await button(first, "Deny").boundingBox(), place);
    await tabTo(page, button(first, "Deny"));
    await page.keyboard.press("Enter");
    await first.getByText("Denied").waitFor();

    await page.setViewportSize(PHONE);
    await assertFits(page);
    assert.ok((await button(second, "Approve").boundingBox()).height >= 44);
    await button(second, "Approve").click();
    await second.getByText("Approved").waitFor();

    await ask("deny_elsewhere", "third");
    await third.getByText("No longer waiting").waitFor();
    assert.ok(await button(third, "Approve").isDisabled());
    await page.context().clearCookies();
    await page.getByText("Signed out. Reload.").waitFor();
  },

  async linkWithoutScript(newPage) {
    const page = await newPage({ javaScriptEnabled: false, viewport: PHONE, hasTouch: true });
    await signIn(page, await ask("link"), "leads");
    await assertFits(page);
    await ask("saw", await page.locator("pre").textContent(), await page.locator("ol").textContent());
    await page.getByLabel("Comment").fill("Looks right.");
    await page.getByLabel("An approval covers").selectOption("1 hour");
    await button(page, "Approve").tap();
    await page.getByRole("heading", { name: "Approved" }).waitFor();
  },

  async drift(newPage) {
    const page = await newPage({ permissions: ["clipboard-read", "clipboard-write"] });
    await signIn(page, base, "auditors");
    await follow(page, page.getByRole("link", { name: /^Review: .*fickle/ }));
    const held = page.locator("article", { hasText: "Held: hidden and refused" });
    await button(held, "Copy the command").click();
    await held.getByText("Copied").waitFor();
    await ask("saw", {
      added: await held.locator("ins").textContent(),
      rules: await held.locator(".finding code").allTextContents(),
      apps: await held.getByRole("link").allTextContents(),
      copied: await page.evaluate(() => navigator.clipboard.readText()),
    });
    assert.equal(await page.locator("main form").count(), 0);
  },

  async auditByKeyboard(newPage) {
    const page = await newPage();
    const enter = () => Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    const open = async (locator) => (await tabTo(page, locator), enter());
    await signIn(page, base, "auditors");
    await open(link(page, "Audit"));
    await tabTo(page, link(page, "Skip to content"));
    await page.keyboard.press("Enter");
    await tabTo(page, page.getByLabel("Text"));
    await page.keyboard.type("haystack");
    await tabTo(page, page.getByLabel("Kind"));
    await page.keyboard.type("call");
    // The search outlasts the sign-in, and comes back from the provider as it was typed.
    await page.context().clearCookies({ name: /^gateway/ });
    await tabTo(page, button(page, "Search"));
    await page.keyboard.press("Enter");
    await page.waitForURL(`${base}/audit?text=haystack*`);
    await link(page, "Clear").waitFor();

    const seen = {};
    for (const format of ["JSON Lines", "CSV"]) {
      await tabTo(page, button(page, `Export ${format}`));
      const [file] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("Enter")]);
      seen[format] = readFileSync(await file.path(), "utf8");
    }
    await open(page.locator("tbody a").first());
    seen.record = JSON.parse(await page.locator("pre").last().textContent());
    await open(link(page, seen.record.subject).first());
    seen.heading = await page.getByRole("heading", { level: 1 }).textContent();
    await ask("saw", seen);
  },

  async hostileText(newPage) {
    const hostile = await ask("hostile");
    const page = await newPage();
    await signIn(page, base, "admins leads");
    const assertIsText = async () => {
      assert.equal(await page.locator("#hostile").count(), 0, page.url());
      assert.ok((await page.locator("main").textContent()).includes(hostile), page.url());
      for (const size of [PHONE, DESK]) await page.setViewportSize(size).then(() => assertFits(page));
    };
    for (const path of await ask("paths")) await page.goto(base + path).then(assertIsText);
    await page.goto(`${base}/apps/main/explain`);
    await page.getByLabel("Name").fill(hostile);
    await page.getByLabel("Arguments").fill(JSON.stringify({ hostile }));
    await follow(page, button(page, "Explain")).then(assertIsText);
    // The script parses cards that arrive later.
    await page.goto(`${base}/approvals`);
    await cardOf(page, await ask("hold")).waitFor().then(assertIsText);
  },

  async guards(newPage) {
    const page = await newPage();
    const ticket = await ask("link");
    await signIn(page, ticket, "leads");
    const colours = new Set();
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      colours.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    }
    assert.equal(colours.size, 2);

    // This also shows that the other scenarios would notice a violation.
    await assert.rejects(page.addScriptTag({ content: "window.ran = true" }));
    assert.equal(await page.evaluate(() => window.ran), undefined);
    assert.match(faults.splice(0).join(), /Content.Security.Policy/i);

    // The provider is another origin of the same site, so the browser sends the cookie from there.
    const token = await page.locator(".decision [name=request]").inputValue();
    await page.goto(await ask("elsewhere"));
    await page.setContent(`<iframe src="${ticket}"></iframe>
      <form method="post" action="${ticket}"><input name="request" value="${token}">
      <button name="decision" value="approve">Win</button></form>`);
    assert.ok(!(await page.frames()[1].content()).includes("Approve"));
    const [answer] = await Promise.all([page.waitForResponse(ticket), button(page, "Win").click()]);
    assert.equal(answer.status(), 403);
  },
};

await withChromium((browser) => scenarios[name]((options) => visit.newPage(browser, base, options)));
assert.deepEqual(faults, []);
process.stdin.destroy();
