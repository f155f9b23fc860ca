import { type Browser, chromium } from 'playwright-core';
import { disposable, ensureProgram } from '../support/index.js';

/** Chromium without its own interface, which would cost more than the pages do. */
const SHELL = 'chromium-headless-shell';

/** That shell, or the browser that `CHROMIUM` names. */
export async function startBrowser(): Promise<Browser> {
  const executablePath = process.env.CHROMIUM ?? (await ensureProgram(SHELL, { apt: SHELL }));
  const browser = await chromium.launch({
    executablePath,
    args: ['--disable-gpu', '--disable-quic'],
  });
  disposable(() => browser.close());
  return browser;
}
