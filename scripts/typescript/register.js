// `node --import ./scripts/typescript/register.js file.ts` runs TypeScript from source.
import { register } from 'node:module';

register('./hooks.js', import.meta.url);
