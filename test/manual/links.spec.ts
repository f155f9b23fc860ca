import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readSource, ROOT } from '../support/index.js';

const guides = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const readmes = ['.', 'sample-app', 'test/support', 'test/chaos'].map((at) =>
  join(at, 'README.md'),
);

const prose = (page: string) => readSource(page).replace(/^ *```[^]*?^ *```/gm, '');

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  return [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

const linksIn = (text: string) =>
  [...text.matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g)].map(([, link]) => link);

function brokenLinks(page: string, text = prose(page)): string[] {
  return linksIn(text).filter((link) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
}

test.each([...readmes, ...guides])('the relative links of %s resolve', (page) => {
  expect(brokenLinks(page)).toEqual([]);
});

test('a missing file or heading is reported', () => {
  const text = '[a](gone.md) [b](jobs.md#gone) [c](#gone) [d](jobs.md#retries) [e](#limits)';
  expect(brokenLinks('docs/reference.md', text)).toEqual(['gone.md', 'jobs.md#gone', '#gone']);
});

test('the README links to every page', () => {
  const links = linksIn(prose('README.md'));
  expect(guides.filter((page) => !links.includes(page))).toEqual([]);
});
