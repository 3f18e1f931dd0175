"""Starting ranks, their process group, and the strategies that synchronise them: bsp, ps and easgd."""
