import { readdirSync } from 'node:fs';
import { join, posix } from 'node:path';
import { entryPoints, sourceByName } from '../../scripts/typescript/settings.js';
import { readSource, ROOT } from '../support/index.js';

const published = JSON.parse(readSource('package.json'));
const packages = readdirSync(join(ROOT, 'packages')).map((name) => ({
  folder: `packages/${name}`,
  ...JSON.parse(readSource(`packages/${name}/package.json`)),
}));

const isOurs = ([name]: [string, unknown]) => name.startsWith('@pg-queue/');

test.each(['dependencies', 'peerDependencies', 'peerDependenciesMeta'])(
  'the published %s are those of the packages',
  (field) => {
    const entries = packages.flatMap((manifest) => Object.entries(manifest[field] ?? {}));
    expect(
      new Set(entries.filter((entry) => !isOurs(entry)).map((e) => JSON.stringify(e))),
    ).toEqual(new Set(Object.entries(published[field]).map((entry) => JSON.stringify(entry))));
  },
);

test("the compiler's paths are the exports of the packages", () => {
  const exported = packages.flatMap(({ name, folder, exports = {} }) =>
    Object.entries<string>(exports).map(([subpath, file]) => [
      posix.join(name, subpath),
      posix.join(folder, file),
    ]),
  );
  expect(Object.entries(sourceByName).filter(isOurs).sort()).toEqual(exported.sort());
});

test('each entry point is published in both builds, with its types', () => {
  const exports = { './package.json': './package.json' };
  const types = {};
  for (const [name, source] of Object.entries<string>(entryPoints)) {
    const built = (build: string, extension: string) =>
      source.replace('packages', `./dist/${build}`).replace(/ts$/, extension);
    const subpath = name.replace(published.name, '.');
    exports[subpath] = { import: built('esm', 'js'), require: built('cjs', 'js') };
    if (subpath !== '.') types[posix.normalize(subpath)] = [built('cjs', 'd.ts')];
  }
  expect(published.exports).toEqual(exports);
  expect(published.typesVersions).toEqual({ '*': types });
});
