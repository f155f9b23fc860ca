import { createHash } from 'node:crypto';
import { SCRIPT, STYLE } from './assets.generated.js';

/** What the page needs to know before its first request. */
interface PageSettings {
  readOnly: boolean;
  redacted: boolean;
}

const hashOf = (text: string): string =>
  `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

const ICON = encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#5b54e8"/>' +
    '<path d="M7 8h10M7 12h7M7 16h4" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>',
);

/** On every response. Only the page's own script and style apply, and no text can become markup. */
export const SECURITY_HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    `script-src ${hashOf(SCRIPT)}`,
    `style-src ${hashOf(STYLE)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cache-control': 'no-store',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

/** The whole app in one document, which refers to no address and so works at any. */
export function renderPage({ readOnly, redacted }: PageSettings): string {
  return `<!doctype html>
<html lang="en" data-read-only="${readOnly}" data-redacted="${redacted}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Queues</title>
<link rel="icon" href="data:image/svg+xml,${ICON}">
<style>${STYLE}</style>
</head>
<body><noscript>This dashboard needs JavaScript.</noscript><script>${SCRIPT}</script></body>
</html>`;
}
