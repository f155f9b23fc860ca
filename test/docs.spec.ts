import { readdirSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ts from 'typescript';
import { readSource, ROOT } from './support/index.js';
import { LATEST_RELEASE, readReleased, releasedPaths } from './upgrade/released.js';

const TYPE_TESTS = join(ROOT, 'test/fixtures/types.ts');
const BLOCK = /^ *```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm;

/** Each block becomes a module beside its page, padded so that its lines keep their numbers. */
function examplesOf(page: string, text: string): [string, string][] {
  return [...text.matchAll(BLOCK)].map((block, index) => {
    const linesBefore = text.slice(0, block.index).split('\n').length;
    return [join(ROOT, `${page}#${index}.ts`), '\n'.repeat(linesBefore) + block[1]];
  });
}

const pages = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));

const releasedPages = releasedPaths(LATEST_RELEASE, /^(README|docs\/.*)\.md$/);

/** The changelog's upgrade steps, as an app would make them in the released examples. */
function upgraded(text: string): string {
  return text
    .replace('async (signal: AbortSignal) =>', 'async ({ signal }: { signal: AbortSignal }) =>')
    .replace('({ id }) => this.seats.free(id)', '(seat) => seat && this.seats.free(seat.id)');
}

const BROKEN_PAGE = "# Broken\n\n```ts\nimport { Nothing } from 'nestjs-pg-queue';\n```\n";
const TEST_GLOBALS = ['test', 'expect']
  .map((name) => `declare const ${name}: typeof import('@jest/globals').${name};`)
  .join('');
const examples = new Map([
  [join(ROOT, 'test-globals.d.ts'), TEST_GLOBALS],
  ...pages.flatMap((page) => examplesOf(page, readSource(page))),
  ...releasedPages.flatMap((page) =>
    examplesOf(`released/${page}`, upgraded(readReleased(LATEST_RELEASE, page))),
  ),
  ...examplesOf('broken.md', BROKEN_PAGE),
]);

/** A block whose first line is a file's name can be imported by the other blocks. */
const importable = new Map(
  [...examples].flatMap(([path, code]) => {
    const name = /^\s*\/\/ (\S+\.ts)\n/.exec(code)?.[1];
    return name ? [[join(dirname(path), name), code]] : [];
  }),
);

let program: ts.Program;

beforeAll(() => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const host = ts.createCompilerHost(options);
  host.fileExists = (path) => importable.has(path) || ts.sys.fileExists(path);
  host.readFile = (path) => examples.get(path) ?? importable.get(path) ?? ts.sys.readFile(path);
  program = ts.createProgram([...examples.keys(), TYPE_TESTS], options, host);
}, 180_000);

function errorsIn(path: string): string[] {
  const file = program.getSourceFile(path);
  const place = relative(ROOT, path).replace(/#\d+\.ts$/, '');
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
    ({ start, messageText }) =>
      `${place}:${file.getLineAndCharacterOfPosition(start).line + 1}: ` +
      ts.flattenDiagnosticMessageText(messageText, '\n'),
  );
}

function errorsOnPage(page: string): string[] {
  const paths = [...examples.keys()].filter((path) => path.startsWith(join(ROOT, `${page}#`)));
  return paths.flatMap(errorsIn);
}

test.each(pages)('the examples of %s compile', (page) => {
  expect(errorsOnPage(page)).toEqual([]);
});

test.each(releasedPages)('the examples of the released %s still compile', (page) => {
  expect(errorsOnPage(`released/${page}`)).toEqual([]);
});

test('a broken example is reported by its page and line', () => {
  expect(errorsOnPage('broken.md')).toEqual([expect.stringMatching(/^broken.md:4: .*'Nothing'/)]);
});

test('right payloads and handlers compile, and wrong ones do not', () => {
  expect(errorsIn(TYPE_TESTS)).toEqual([]);
});
