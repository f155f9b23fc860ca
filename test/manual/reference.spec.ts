import { join, relative } from 'node:path';
import ts from 'typescript';
import { moduleSettings } from '../../packages/nestjs/src/module/module-options.js';
import { handlerOptions, handlerSettings } from '../../packages/queue/src/model/handler-options.js';
import { entryPoints } from '../../scripts/typescript/settings.js';
import { readSource, ROOT } from '../support/index.js';

const reference = readSource('docs/reference.md');

/** The cells of the table under a heading. */
function tableOf(heading: string): string[][] {
  const [section] = reference.split(`\n## ${heading}\n`)[1].split('\n## ');
  const rows = section.match(/^\|.*/gm).slice(2);
  return rows.map((row) => row.split(/\s*\|\s*/).slice(1, -1));
}

const namesIn = (text: string) => text.match(/`.*?`/g)?.join().match(/\w+/g) ?? [];

let program: ts.Program;
let checker: ts.TypeChecker;
const entries = Object.values<string>(entryPoints).map((path) => join(ROOT, path));

beforeAll(() => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  program = ts.createProgram(entries, ts.parseJsonConfigFileContent(config, ts.sys, ROOT).options);
  checker = program.getTypeChecker();
}, 180_000);

function publicNames(): ts.Symbol[] {
  return entries
    .map((path) => checker.getSymbolAtLocation(program.getSourceFile(path)))
    .flatMap((module) => checker.getExportsOfModule(module))
    .map((name) => (name.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(name) : name));
}

/** The names of the rules in each call of `parseOptions` and `shape`, by the place of the call. */
function ruleSets(): { place: string; names: string[] }[] {
  const sets = [];
  const visit = (node: ts.Node) => {
    if (ts.isCallExpression(node) && ts.isIdentifier(node.expression)) {
      const position = ['shape', 'parseOptions'].indexOf(node.expression.text);
      if (position >= 0) {
        const rules = checker.getTypeAtLocation(node.arguments[position]).getProperties();
        const place = relative(ROOT, node.getSourceFile().fileName);
        sets.push({ place, names: rules.map((rule) => rule.name) });
      }
    }
    ts.forEachChild(node, visit);
  };
  const sources = program.getSourceFiles().filter((file) => !file.isDeclarationFile);
  sources.forEach(visit);
  return sets;
}

test('the reference lists every option that the code accepts', () => {
  // These check the dashboard's own requests, and the inside of a cursor.
  const internal = /dashboard\/src\/(api|http)\/|admin\/insights\/|search\/job-filter/;
  const tables = ['Module options', 'Enqueue options', 'Handler options'].map(tableOf);
  const lists = [
    ...tables.map((rows) => rows.flatMap(([option]) => namesIn(option))),
    ...tables.flat().map(([, , takes]) => namesIn(takes)),
    ...tableOf('Other options').map(([, options]) => namesIn(options)),
  ];
  const sets = ruleSets().filter(({ place }) => !internal.test(place));
  const isListed = ({ names }) => lists.some((list) => names.every((name) => list.includes(name)));
  expect(sets.length).toBeGreaterThan(30);
  expect(sets.filter((set) => !isListed(set))).toEqual([]);
}, 180_000);

test('the defaults in the reference are those of the code', () => {
  const stated = (heading: string) =>
    Object.fromEntries(
      tableOf(heading)
        .map(([option, value]) => [namesIn(option)[0], value.replaceAll('`', '')])
        .filter(([, value]) => /^('.*'|true|\d+)$/.test(value))
        .map(([option, value]) => [option, JSON.parse(value.replaceAll("'", '"'))]),
    );
  const { name, ...module } = stated('Module options');
  const handler = stated('Handler options');
  expect([Object.keys(module).length, Object.keys(handler).length]).toEqual([6, 6]);

  const defaults = moduleSettings({}, name);
  expect(moduleSettings(module, name)).toEqual(defaults);
  expect(handlerSettings('any', {}, defaults)).toMatchObject(handlerOptions(handler, 'stated'));
});

test('the reference lists exactly the error codes', () => {
  const union = publicNames().find(({ name }) => name === 'PgQueueErrorCode');
  const codes = (checker.getDeclaredTypeOfSymbol(union) as any).types.map(({ value }) => value);
  const listed = tableOf('Error codes').flatMap(([code]) => namesIn(code));
  expect(listed.sort()).toEqual(codes.sort());
});

test('every exported name, and every public method of an exported class, has TSDoc', () => {
  const isBare = (symbol: ts.Symbol) => symbol.getDocumentationComment(checker).length === 0;
  const isOurPublicMethod = ({ valueDeclaration: node }: ts.Symbol) =>
    node &&
    (ts.isMethodDeclaration(node) || ts.isGetAccessor(node)) &&
    ts.isIdentifier(node.name) &&
    !node.getSourceFile().isDeclarationFile &&
    !ts.getJSDocTags(node).some((tag) => tag.tagName.text === 'internal') &&
    !(ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier);

  const bare = publicNames().flatMap((symbol) => {
    const members = [...(symbol.members?.values() ?? []), ...(symbol.exports?.values() ?? [])];
    const methods = members.filter(isOurPublicMethod).filter(isBare);
    return [
      ...(isBare(symbol) ? [symbol.name] : []),
      ...methods.map((method) => `${symbol.name}.${method.name}`),
    ];
  });
  expect(bare).toEqual([]);
});
