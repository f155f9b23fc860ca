// Which files of packages/ may import which. Imports of types count, and specs are exempt.
import { readdirSync, readFileSync } from 'node:fs';
import { FLOORS } from './scripts/floors.js';

const ENGINE = '^packages/queue/src/';

const forbid = (name, comment, rule) => ({ name, comment, severity: 'error', ...rule });

const floors = [
  ...FLOORS.slice(1).map((floor, index) =>
    forbid('floors', 'A floor of the engine imports only from the floors below it.', {
      from: { path: ENGINE + floor },
      to: { path: FLOORS.slice(0, index + 1).map((above) => ENGINE + above) },
    }),
  ),
  forbid('outside-the-floors', 'Every file of the engine belongs to a floor.', {
    from: {},
    to: { path: ENGINE, pathNot: FLOORS.map((floor) => ENGINE + floor) },
  }),
];

const cycles = [
  forbid('folder-cycle', 'Two folders must not need each other.', {
    scope: 'folder',
    from: { path: '^packages/' },
    to: { circular: true },
  }),
  // The rule above does not see a cycle between a folder and one inside it.
  forbid('file-cycle-across-folders', 'A cycle of imports must stay within one folder.', {
    from: { path: '^(packages/.*)/[^/]+$' },
    to: { circular: true, pathNot: '^$1/[^/]+$' },
  }),
];

const typeOrm = forbid(
  'typeorm-at-run-time',
  'TypeORM is optional: import its types, or use import().',
  {
    from: {},
    to: {
      path: 'node_modules/typeorm/',
      dependencyTypesNot: ['type-only', 'type-import', 'dynamic-import'],
    },
  },
);

const testing = forbid('testing-in-production', 'Only the testing entry loads the test helpers.', {
  from: { path: '^packages/', pathNot: '/src/testing/' },
  to: { path: '^packages/.*/src/testing/' },
});

function declaredImportsOnly(name) {
  const manifest = JSON.parse(readFileSync(`packages/${name}/package.json`, 'utf8'));
  const declared = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });
  const folders = declared.map((dependency) =>
    dependency.startsWith('@pg-queue/')
      ? dependency.replace('@pg-queue', '^packages')
      : `node_modules/${dependency}`,
  );
  return forbid('undeclared-import', `Import only what packages/${name}/package.json depends on.`, {
    from: { path: `^packages/${name}/src/` },
    to: {
      pathNot: [`^packages/${name}`, ...folders].map((folder) => `${folder}/`),
      dependencyTypesNot: ['core'],
    },
  });
}

const packages = [
  ...readdirSync('packages', { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => declaredImportsOnly(name)),
  forbid('package-by-path', 'Import another package by its name, such as @pg-queue/common.', {
    from: { path: '^(packages/[^/]+)/' },
    to: { path: '^packages/', pathNot: '^$1/', dependencyTypesNot: ['aliased'] },
  }),
  forbid('nest-in-the-cli', 'The CLI loads no Nest: import @pg-queue/dashboard/standalone.', {
    from: { path: '^packages/cli/' },
    to: { path: '^packages/dashboard/src/index\\.ts$' },
  }),
];

export default {
  forbidden: [...floors, ...cycles, typeOrm, testing, ...packages],
  options: {
    tsConfig: { fileName: 'tsconfig.base.json' },
    tsPreCompilationDeps: true,
    exclude: '\\.spec\\.ts$',
    doNotFollow: 'node_modules',
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['import', 'node', 'default'],
    },
  },
};
