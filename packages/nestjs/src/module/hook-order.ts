import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

/**
 * Nest calls start hooks by a module's distance from the root, farthest first, and stop hooks in
 * reverse. No choice of imports puts a module before all global ones or after the root, so this sets
 * the distance of the modules that hold `provider`. Call it from a constructor, before any hook.
 */
export function placeHooks(
  modules: ModulesContainer,
  provider: Type,
  place: 'first to start' | 'last to start',
): void {
  for (const module of modules.values()) {
    if (!module.hasProvider(provider)) continue;
    const rank = place === 'first to start' ? Infinity : -1;
    module.distance = rank;
    // Nest 12.8 sorts by this first, and sets it later for whatever a global module injects.
    Object.defineProperty(module, 'hooksPriority', { get: () => rank, set: () => undefined });
  }
}
