import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

// typescript-eslint needs the API of TypeScript 6, so that has the name `typescript`. `tsc` is TypeScript 7.
export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { languageOptions: { globals: globals.node } },
];
