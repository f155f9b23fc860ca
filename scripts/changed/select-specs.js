// Chooses specs by their names. The graph of imports is no guide here: nearly every integration spec
// boots the whole module, and no spec imports the SQL that it runs.
import { posix } from 'node:path';

const INTEGRATION = 'test/integration/';
/** The packages whose integration specs start with the package's name. */
const NAMED_PACKAGES = ['cli', 'dashboard', 'notifier'];
/** These run a job from its enqueue to its end, for code that no spec is named after. */
const BASIC_SPECS = /\/jobs-(handlers|retries|transactions)\.spec\.ts$/;

const wordsOf = (path) => path.replace(/\..*/, '').split(/[/-]/);

/** Whether a spec is a unit or integration spec that waits out no real timeout. */
const isQuick = (spec) =>
  /^(packages|test\/integration)\//.test(spec) && !spec.endsWith('.slow.spec.ts');

function integrationSpecsOf(file, specs) {
  const [, name, , ...inside] = file.split('/');
  const firstWord = (spec) => wordsOf(posix.basename(spec))[0];
  if (NAMED_PACKAGES.includes(name)) return specs.filter((spec) => firstWord(spec) === name);

  const words = wordsOf(inside.join('/'));
  const named = specs
    .filter((spec) => !NAMED_PACKAGES.includes(firstWord(spec)))
    .filter((spec) => wordsOf(posix.basename(spec)).some((word) => words.includes(word)));
  return named.length > 0 ? named : specs.filter((spec) => BASIC_SPECS.test(spec));
}

function specsOf(file, specs, read) {
  if (file.endsWith('.spec.ts')) return specs.filter((spec) => spec === file);
  const integration = specs.filter((spec) => spec.startsWith(INTEGRATION));
  if (file.startsWith('packages/')) {
    const folder = file.split('/', 2).join('/');
    const unit = specs.filter((spec) => spec.startsWith(`${folder}/`));
    return [...unit, ...integrationSpecsOf(file, integration)];
  }
  if (file.startsWith(INTEGRATION)) {
    return integration.filter((spec) => read(spec).includes(`/${posix.parse(file).name}.`));
  }
  return [];
}

/** The quick specs among `specs` for the changed files. `read` gives the text of a spec. */
export function selectSpecs(changed, specs, read) {
  const quick = specs.filter(isQuick);
  return [...new Set(changed.flatMap((file) => specsOf(file, quick, read)))].sort();
}
