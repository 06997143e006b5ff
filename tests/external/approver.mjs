// node approver.mjs LINK SIGN_IN FOLDER: opens a held call, signs in and approves it, with
// JavaScript off. Leaves screenshots in FOLDER, and prints what it saw.
import { withChromium } from "./chromium.mjs";

const [link, signIn, folder] = process.argv.slice(2);
await withChromium(async (browser) => {
  const page = await browser.newPage({ javaScriptEnabled: false });
  const overflowing = [];
  const look = async (name) => {
    for (const width of [1100, 375]) {
      await page.setViewportSize({ width, height: 600 });
      await page.screenshot({ path: `${folder}/${name}-${width}.png`, fullPage: true });
      const isCut = () =>
        [...document.querySelectorAll("html, pre")].some((e) => e.scrollWidth > e.clientWidth);
      if (await page.evaluate(isCut)) overflowing.push(`${name} at ${width}`);
    }
  };
  await page.goto(link);
  await page.goto(signIn);
  const shown = await page.locator("pre").textContent();
  await look("approval");
  for (const name of ["Exposure", "Approvals"]) {
    await page.getByRole("link", { name, exact: true }).click();
    await look(name.toLowerCase());
  }
  await page.getByRole("link", { name: "one.write" }).click();
  await page.getByLabel("Comment").fill("Looks right.");
  await page.getByLabel("An approval covers").selectOption("1 hour");
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByRole("heading", { name: "Approved" }).waitFor();
  console.log(JSON.stringify({ shown, overflowing }));
});
