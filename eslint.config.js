import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const TESTS = ['**/*.spec.ts', '**/fixtures/**'];

/** The packages that each package may import. */
const MAY_IMPORT = {
  common: [],
  notifier: ['common'],
  queue: ['notifier', 'common'],
  nestjs: ['queue', 'notifier', 'common'],
  dashboard: ['queue', 'notifier', 'common'],
  cli: ['dashboard', 'queue', 'notifier', 'common'],
};
const FREE_OF_FRAMEWORKS = ['common', 'notifier', 'queue'];

function importDirection([name, allowed]) {
  const patterns = [
    {
      regex: `\\.\\./(?!(${allowed.join('|')})/src/index\\.js$)[^./]+/src/`,
      message: `${name} may import only the src/index.js of: ${allowed.join(', ') || 'nothing'}.`,
    },
    { regex: '^nestjs-pg-queue|\\.\\./(test|scripts)/', message: 'Packages import packages only.' },
  ];
  if (FREE_OF_FRAMEWORKS.includes(name)) {
    patterns.push({ regex: '^(@nestjs/|typeorm)', message: `${name} knows no Nest or TypeORM.` });
  }
  return restrictImports(`packages/${name}/src`, patterns);
}

function restrictImports(folder, patterns) {
  const rules = { 'no-restricted-imports': ['error', { patterns }] };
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
