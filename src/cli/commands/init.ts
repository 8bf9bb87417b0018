import type { Command } from 'commander';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('write a starter project, with one resumable tool and its test')
    .argument('[directory]', 'where to write it', '.')
    .action(async (directory: string) => {
      (await import('./init-project.js')).initProject(directory);
    });
}
