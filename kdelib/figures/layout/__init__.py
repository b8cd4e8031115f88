"""Text measurement and the placement of subplots and legends on a page. Lengths are in mm."""
