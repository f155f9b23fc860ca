import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const TESTS = ['**/*.spec.ts', '**/fixtures/**'];

/** The packages that each package may import: their src/index.js, unless another entry is named. */
const MAY_IMPORT = {
  common: [],
  notifier: ['common'],
  queue: ['notifier', 'common'],
  nestjs: ['queue', 'notifier', 'common'],
  dashboard: ['queue', 'notifier', 'common'],
  cli: ['dashboard/src/standalone.js', 'queue', 'notifier', 'common'],
};
const FREE_OF_FRAMEWORKS = ['common', 'notifier', 'queue', 'cli'];

function importDirection([name, allowed]) {
  const entries = allowed.map((entry) => (entry.includes('/') ? entry : `${entry}/src/index.js`));
  const patterns = [
    {
      regex: `\\.\\./(?!(${entries.join('|')})$)[^./]+/src/`,
      message: `${name} may import only: ${entries.join(', ') || 'nothing'}.`,
    },
    { regex: '^nestjs-pg-queue|\\.\\./(test|scripts)/', message: 'Packages import packages only.' },
  ];
  if (FREE_OF_FRAMEWORKS.includes(name)) {
    patterns.push({ regex: '^(@nestjs/|typeorm)', message: `${name} knows no Nest or TypeORM.` });
  }
  return restrictImports(`packages/${name}/src`, patterns);
}

function restrictImports(folder, patterns) {
  // no-restricted-imports does not see import(). A selector's pattern cannot hold a slash.
  const dynamic = patterns.map(({ regex, message }) => ({
    selector: `ImportExpression[source.value=/${regex.replaceAll('/', '\\x2F')}/]`,
    message,
  }));
  const rules = {
    'no-restricted-imports': ['error', { patterns }],
    'no-restricted-syntax': ['error', ...dynamic],
  };
  return { files: [`${folder}/**/*.{ts,tsx}`], ignores: TESTS, rules };
}

export default defineConfig(
  globalIgnores(['**/dist', '.nx', '**/*.generated.ts']),
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      // It does not see uses in parameter decorators.
      'no-useless-assignment': 'off',
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreRestSiblings: true },
      ],
    },
  },
  { files: ['**/public/**/*.js'], languageOptions: { globals: globals.browser } },
  { files: [...TESTS, 'test/**/*.ts'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  {
    files: ['packages/*/src/**/*.ts', 'sample-app/src/**/*.ts'],
    ignores: TESTS,
    extends: [ts.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { project: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  Object.entries(MAY_IMPORT).map(importDirection),
  restrictImports('sample-app/src', [
    {
      regex: '\\.\\./(packages|dist|test|scripts)/',
      message: 'The sample app imports only the published names, as a user would.',
    },
  ]),
);
