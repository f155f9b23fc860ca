import { type Browser, chromium } from 'playwright-core';
import { disposable, ensureProgram } from '../support/index.js';

/** The system's Chromium, or the browser that `CHROMIUM` names. */
export async function startBrowser(): Promise<Browser> {
  const executablePath =
    process.env.CHROMIUM ?? (await ensureProgram('chromium', { apt: 'chromium' }));
  const browser = await chromium.launch({
    executablePath,
    args: ['--disable-gpu', '--disable-quic'],
  });
  disposable(() => browser.close());
  return browser;
}
