// Prints what publint and are-the-types-wrong find in a tarball. Both are far slower inside Jest.
import { checkPackage, createPackageFromTarballData } from '@arethetypeswrong/core';
import { readFileSync } from 'node:fs';
import { publint } from 'publint';

const bytes = new Uint8Array(readFileSync(process.argv[2]));
const { messages } = await publint({ pack: { tarball: bytes.buffer } });
const { types, problems } = await checkPackage(createPackageFromTarballData(bytes));

console.log(JSON.stringify({ publint: messages, hasTypes: !!types, typeProblems: problems }));
