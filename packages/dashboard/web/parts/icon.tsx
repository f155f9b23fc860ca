import type { JSX } from 'preact';

const PATHS = {
  logo: 'M6 7h12M6 12h8M6 17h4',
  overview: 'M3 13h4l3-8 4 14 3-6h4',
  jobs: 'M9 6h11M9 12h11M9 18h11M4 6h.01M4 12h.01M4 18h.01',
  dead: 'M12 4 2.5 20h19zM12 10v4M12 17h.01',
  schedules: 'M12 3a9 9 0 1 0 .01 0M12 7.5V12l3 2',
  topics: 'M3 12h7M10 12l5-7h6M10 12h11M10 12l5 7h6',
  processes: 'M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01',
  locks: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  health: 'M4 6a8 3 0 1 0 16 0A8 3 0 1 0 4 6v12a8 3 0 0 0 16 0V6M4 12a8 3 0 0 0 16 0',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5',
  check: 'm5 12.5 4.5 4.5L19 7.5',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
